"""The toolkit's code on torch. The parts import it inside their methods, since torch is installed only on demand."""
