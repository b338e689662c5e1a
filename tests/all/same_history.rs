//! The real CLIs as the judge: what one model is sent, the other is sent too.
