"""The units that have a C++ kernel. They take checked arguments, by position."""
