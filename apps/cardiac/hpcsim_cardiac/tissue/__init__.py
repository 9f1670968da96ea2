"""The job `cardiac.tissue`: the monodomain equation on a box, a mesh or voxels."""
