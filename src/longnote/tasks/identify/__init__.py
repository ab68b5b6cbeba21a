"""Patient-note identification: does this note belong to this chart?"""
