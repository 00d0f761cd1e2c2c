"""Plain nn.Modules, without Lightning."""
