"""The sandbox in which students' code runs. It needs no privileges, no namespaces and no other program.

`policy` chooses the files that can be read. `supervisor` starts a program with only those files (`landlock`) and with
no system call that reaches the rest of the machine in another way (`seccomp`).
"""
