"""Exchange files with a learning management system (LMS), Canvas or Moodle: submissions in, and marks out."""
