"""Each primitive in plain torch ops, for other devices, `torch.func` and tensor subclasses."""
