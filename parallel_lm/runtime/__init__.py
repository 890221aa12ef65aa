"""What every command needs from the machine: files, memory, other hosts and the terminal."""
