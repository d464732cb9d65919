licence: hunter2-from-a-file
