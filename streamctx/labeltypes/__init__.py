"""Each family of labels owns its reading, its arrays, its sweep and its report. `protocols` says how."""
