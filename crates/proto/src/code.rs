//! Status codes.

use crate::Status;

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $name:literal, $http:literal;)*) => {
        /// A gRPC status code, which REST errors carry by name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($(#[$doc])* $variant = $number,)*
        }

        impl Code {
            /// The code with this number, or [`Code::Unknown`].
            pub fn from_number(number: i32) -> Self {
                match number {
                    $($number => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            /// The code with this name, or [`Code::Unknown`].
            pub fn from_name(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            /// The name used in JSON errors.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The HTTP status that Google's APIs pair with this code.
            pub fn http_status(self) -> u16 {
                match self { $(Self::$variant => $http,)* }
            }
        }
    };
}

codes! {
    /// No error.
    Ok = 0, "OK", 200;
    /// Somebody stopped the work.
    Cancelled = 1, "CANCELLED", 499;
    /// The cause or the outcome is not known.
    Unknown = 2, "UNKNOWN", 500;
    /// The request is wrong in itself.
    InvalidArgument = 3, "INVALID_ARGUMENT", 400;
    /// Time ran out.
    DeadlineExceeded = 4, "DEADLINE_EXCEEDED", 504;
    /// There is no such thing.
    NotFound = 5, "NOT_FOUND", 404;
    /// The name is taken.
    AlreadyExists = 6, "ALREADY_EXISTS", 409;
    /// The caller may not do this.
    PermissionDenied = 7, "PERMISSION_DENIED", 403;
    /// A limit was reached.
    ResourceExhausted = 8, "RESOURCE_EXHAUSTED", 429;
    /// The request does not fit the present state.
    FailedPrecondition = 9, "FAILED_PRECONDITION", 400;
    /// The work clashed with other work, or was cut off.
    Aborted = 10, "ABORTED", 409;
    /// A value lies outside its range.
    OutOfRange = 11, "OUT_OF_RANGE", 400;
    /// This is not supported.
    Unimplemented = 12, "UNIMPLEMENTED", 501;
    /// A fault on the server's side.
    Internal = 13, "INTERNAL", 500;
    /// A passing fault: try again.
    Unavailable = 14, "UNAVAILABLE", 503;
    /// Stored data is damaged.
    DataLoss = 15, "DATA_LOSS", 500;
    /// The caller did not prove who it is.
    Unauthenticated = 16, "UNAUTHENTICATED", 401;
}

impl Status {
    /// A status with no details.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code: code as i32, message: message.into(), details: Vec::new() }
    }
}
