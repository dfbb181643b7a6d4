"""The operators: argument checks, derivatives, fake kernels and portable forms."""
