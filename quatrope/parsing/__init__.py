"""From a sentence to its target, attributes, relations and anchors."""
