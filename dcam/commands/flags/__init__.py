"""Flags that several commands take. A `take_` function removes its flags from the options."""
