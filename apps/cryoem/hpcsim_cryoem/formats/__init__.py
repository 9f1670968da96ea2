"""The files of RELION, cryoSPARC and the data banks."""
