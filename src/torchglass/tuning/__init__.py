"""`torchglass tune`: finds the step of a program, tries where and how to compile it, and patches the best in."""
