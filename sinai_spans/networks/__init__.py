"""Every torch module, with its CPU kernels and the choice of device."""
