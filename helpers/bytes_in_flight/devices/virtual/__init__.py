"""The virtual GPU: it runs compiled PTX on the CPU, and watches every access."""
