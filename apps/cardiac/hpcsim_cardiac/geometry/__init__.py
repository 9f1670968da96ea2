"""The shapes of tissue: meshes and voxels."""
