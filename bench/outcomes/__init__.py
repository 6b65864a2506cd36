"""How many small tasks Longshift and its peers get right with the same model, request and token allowance."""
