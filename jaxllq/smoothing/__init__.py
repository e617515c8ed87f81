"""The automatic fit: many local fits, averaged by how well each explains the data nearby."""
