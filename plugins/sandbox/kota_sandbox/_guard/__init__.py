"""The program that keeps a confined server from planting git hooks and clients' configs where it may write.

A mount can protect only a file that exists. So the kernel hands this program each system call that would make, change
or remove a name, and it makes the call in the server's place, or refuses. It runs within the sandbox, with no more
rights than the server, and so imports only the standard library.
"""
