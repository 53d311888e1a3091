"""What the five studies share. Each study's script only declares its data, bias and claims."""
