site_name: jaxllq
site_description: Local likelihood smoothing in JAX
strict: true
theme:
  name: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight:
      use_pygments: false
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: docs
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "^__call__$", "!^tree_"]
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_source: false
nav:
  - Getting started: index.md
  - Guides:
      - Dose and response: dose-response.md
      - Counts and rates: counts.md
      - Noise, groups and weights: noise.md
      - Slopes, ratios, peaks and predictions: questions.md
      - Sparse tables: tables.md
      - How to choose: choosing.md
      - Data frames and dates: data.md
      - Use with JAX: jax.md
      - A layer for JAX models: layer.md
      - scikit-learn: scikit-learn.md
      - Coming from locfit, mgcv or statsmodels: migrating.md
  - Reference:
      - The automatic fit: smooth.md
      - Its method: smooth-method.md
      - Fits at a given bandwidth: fit.md
      - Pseudo-data: pseudo-data.md
      - Scale: scale.md
      - Method and limits: method.md
      - Benchmarks: benchmarks.md
      - Speed: speed.md
      - API: api.md
  - Contributing: contributing.md
