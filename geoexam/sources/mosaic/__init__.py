"""Reading scenes and assembling their pixels into mosaics."""
