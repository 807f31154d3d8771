//! The C interface, generic over the ABI.
