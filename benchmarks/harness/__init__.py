"""Starting contestants, measuring them fairly and reporting. Knows nothing of what they do."""
