//! How values become CBOR items and come back: the plain types, and macros for records and choices.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub(super) use ciborium::Value;
use nalgebra::DMatrix;

/// A value from a file, or what is wrong with it.
pub(super) type Read<T> = Result<T, String>;

/// A type that a file can hold.
pub(super) trait Stored: Sized {
    fn store(&self) -> Value;

    fn restore(value: Value) -> Read<Self>;

    fn store_all(items: &[Self]) -> Value {
        Value::Array(items.iter().map(Self::store).collect())
    }

    fn restore_all(value: Value) -> Read<Vec<Self>> {
        value.into_array().or(Err("a list was expected"))?.into_iter().map(Self::restore).collect()
    }
}

/// Named fields, on their way to a file or from one.
#[derive(Default)]
pub(super) struct Record(Vec<(Value, Value)>);

impl Record {
    pub fn with(self, name: &str, field: &impl Stored) -> Self {
        self.with_value(name, field.store(), None)
    }

    /// A `value` that equals its `default` is left out, so that releases without the field can
    /// still read the file.
    pub fn with_value(mut self, name: &str, value: Value, default: Option<Value>) -> Self {
        if default.as_ref() != Some(&value) {
            self.0.push((name.into(), value));
        }
        self
    }

    pub fn done(self) -> Value {
        Value::Map(self.0)
    }

    /// What `build` makes of the fields of `value`. It must take them all: a field that is left
    /// over may change what the others mean.
    pub fn read<T>(value: Value, build: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let mut record = Self(value.into_map().or(Err("a record was expected"))?);
        let built = build(&mut record)?;
        match record.0.first() {
            Some((name, _)) => Err(format!("unknown field {:?}", name.as_text().unwrap_or("?"))),
            None => Ok(built),
        }
    }

    pub fn take<T: Stored>(&mut self, name: &str, default: Option<T>) -> Read<T> {
        match self.0.iter().position(|(key, _)| key.as_text() == Some(name)) {
            Some(place) => T::restore(self.0.swap_remove(place).1),
            None => default.ok_or_else(|| "it is missing".to_owned()),
        }
        .map_err(|fault| format!("{name}: {fault}"))
    }
}

/// Stores structs as maps of the listed fields. A field with `= default` is optional. Those after
/// a semicolon are not stored, and hold the given value until they are rebuilt.
macro_rules! records {
    ($($name:ty {
        $($field:ident: $type:ty $(= $default:expr)?),* $(; $($derived:ident = $blank:expr),*)?
    })*) => {$(
        impl Stored for $name {
            fn store(&self) -> Value {
                Record::default()$(.with_value(
                    stringify!($field),
                    <$type>::store(&self.$field),
                    None$(.or(Some(<$type>::store(&$default))))?,
                ))*.done()
            }

            fn restore(value: Value) -> Read<Self> {
                Record::read(value, |record| Ok(Self {
                    $($field: record.take(stringify!($field), None$(.or(Some($default)))?)?,)*
                    $($($derived: $blank,)*)?
                }))
            }
        }
    )*};
}

/// Stores enums as maps of the variant's fields, with its name under "is".
macro_rules! choices {
    ($($name:ty { $(
        $variant:ident $(($inner:ident: $held:ty))? $({ $($field:ident: $type:ty),* })?
    ),* })*) => {$(
        impl Stored for $name {
            fn store(&self) -> Value {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => Record::default()
                        .with_value("is", stringify!($variant).into(), None)
                        $(.with(stringify!($inner), $inner))?
                        $($(.with(stringify!($field), $field))*)?
                        .done(),
                )*}
            }

            fn restore(value: Value) -> Read<Self> {
                Record::read(value, |record| match record.take::<String>("is", None)?.as_str() {
                    $(stringify!($variant) => Ok(Self::$variant
                        $((record.take::<$held>(stringify!($inner), None)?))?
                        $({ $($field: record.take::<$type>(stringify!($field), None)?),* })?
                    ),)*
                    other => Err(format!("unknown choice {other:?}")),
                })
            }
        }
    )*};
}

/// Stores types as serde does. Lists of those marked `packed` are little-endian bytes.
macro_rules! through_serde {
    ($($name:ty $(: packed $width:literal)?),*) => {$(
        impl Stored for $name {
            fn store(&self) -> Value {
                Value::serialized(self).expect("plain data has a CBOR form")
            }

            fn restore(value: Value) -> Read<Self> {
                value.deserialized().map_err(|ciborium::value::Error::Custom(fault)| fault)
            }

            $(fn store_all(items: &[Self]) -> Value {
                let packed: Vec<_> = items.iter().map(|item| item.to_le_bytes()).collect();
                Value::Bytes(packed.into_flattened())
            }

            fn restore_all(value: Value) -> Read<Vec<Self>> {
                match value.as_bytes().map(|bytes| bytes.as_chunks::<$width>()) {
                    Some((items, [])) => Ok(items.iter().copied().map(Self::from_le_bytes).collect()),
                    _ => Err("packed numbers were expected".into()),
                }
            })?
        }
    )*};
}

pub(super) use {choices, records, through_serde};

through_serde!(f64: packed 8, u32: packed 4, usize, u64, i64, bool, String);

records!(Range<usize> { start: usize, end: usize });

impl<T: Stored> Stored for Vec<T> {
    fn store(&self) -> Value {
        T::store_all(self)
    }

    fn restore(value: Value) -> Read<Self> {
        T::restore_all(value)
    }
}

impl<T: Stored> Stored for [T; 2] {
    fn store(&self) -> Value {
        T::store_all(self)
    }

    fn restore(value: Value) -> Read<Self> {
        T::restore_all(value)?.try_into().or(Err("a pair was expected".into()))
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn store(&self) -> Value {
        Value::Array(vec![self.0.store(), self.1.store()])
    }

    fn restore(value: Value) -> Read<Self> {
        let pair = value.into_array().ok().and_then(|items| <[Value; 2]>::try_from(items).ok());
        let [first, second] = pair.ok_or("a pair was expected")?;
        Ok((A::restore(first)?, B::restore(second)?))
    }
}

impl<T: Stored> Stored for Option<T> {
    fn store(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::store)
    }

    fn restore(value: Value) -> Read<Self> {
        (!value.is_null()).then(|| T::restore(value)).transpose()
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn store(&self) -> Value {
        T::store(self)
    }

    fn restore(value: Value) -> Read<Self> {
        T::restore(value).map(Arc::new)
    }
}

impl<T: Stored + Clone> Stored for BTreeMap<String, T> {
    fn store(&self) -> Value {
        Vec::from_iter(self.clone()).store()
    }

    fn restore(value: Value) -> Read<Self> {
        Vec::<(String, T)>::restore(value).map(Self::from_iter)
    }
}

impl Stored for RangeInclusive<usize> {
    fn store(&self) -> Value {
        [*self.start(), *self.end()].store()
    }

    fn restore(value: Value) -> Read<Self> {
        <[usize; 2]>::restore(value).map(|[first, last]| first..=last)
    }
}

impl Stored for DMatrix<f64> {
    fn store(&self) -> Value {
        let values = f64::store_all(self.as_slice());
        Record::default().with("shape", &self.shape()).with_value("values", values, None).done()
    }

    fn restore(value: Value) -> Read<Self> {
        Record::read(value, |record| {
            let (rows, columns): (usize, usize) = record.take("shape", None)?;
            let values: Vec<f64> = record.take("values", None)?;
            if rows.checked_mul(columns) != Some(values.len()) {
                return Err("a matrix does not have its shape".into());
            }
            Ok(Self::from_vec(rows, columns, values))
        })
    }
}
