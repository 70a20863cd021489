"""What every layer uses: settings, errors, hashing, atomic files and progress."""
