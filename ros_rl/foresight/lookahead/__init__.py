"""Planning over a menu of action sequences in a learned latent model, after aleju/self-driving-truck."""
