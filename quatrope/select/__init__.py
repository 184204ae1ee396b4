"""Select: the parts of the QuatRoPE model, which ranks the objects. `modeling_quatrope` puts them together."""
