def checked_scale(scan, frame, guessed):
    return frame.scale
