"""Task discovery: visual words, blanked descriptions and WordNet groups."""
