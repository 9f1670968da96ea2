"""How a map gives an image: poses, Fourier slices and the microscope's optics."""
