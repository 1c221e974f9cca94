//! The structural tag front end.
