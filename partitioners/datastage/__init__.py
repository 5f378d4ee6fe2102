"""DataStage's stages around the strategies: Auto, link sort, lookup, collectors and numbering."""
