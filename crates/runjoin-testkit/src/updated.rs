//! Struct update syntax for options, which are `#[non_exhaustive]`.

/// `updated! { kind: JoinKind::Left, ..options }` is a copy of `options` with these fields changed.
#[macro_export]
macro_rules! updated {
    ($($field:ident $(: $value:expr)?,)* ..$base:expr) => {{
        let ($($field,)* mut updated) = ($($crate::updated!(@value $field $($value)?),)* $base);
        $(updated.$field = $field;)*
        updated
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}
