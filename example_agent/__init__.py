"""A support agent whose tools are the elements of a BPMN sub-process."""
