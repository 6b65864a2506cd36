"""Pure types and rules that every other layer shares. Nothing here has an effect."""
