//! Dense and sparse matrices of any numeric type, read where they lie.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use robbins::batch::Matrix;

use crate::error::raise;

/// The values, and for a sparse matrix its rows and indices. Its values are then one column.
#[derive(FromPyObject)]
pub struct PyMatrix<'py>(PyValues<'py>, Option<(usize, PyIndices<'py>)>);

/// Where each column's entries start, and each entry's row.
#[derive(FromPyObject)]
enum PyIndices<'py> {
    Short([PyReadonlyArray1<'py, i32>; 2]),
    Long([PyReadonlyArray1<'py, i64>; 2]),
}

macro_rules! values_of {
    ($($variant:ident $kind:ty),*) => {
        #[derive(FromPyObject)]
        enum PyValues<'py> {
            $($variant(PyReadonlyArray2<'py, $kind>)),*
        }

        impl PyValues<'_> {
            /// The shape, and the entry in any row and column.
            fn entries(&self) -> ([usize; 2], Box<dyn Fn([usize; 2]) -> f64 + Sync + '_>) {
                match self {
                    $(Self::$variant(values) => {
                        let view = values.as_array();
                        ([values.shape()[0], values.shape()[1]], Box::new(move |place| view[place] as f64))
                    })*
                }
            }
        }
    };
}
values_of!(F64 f64, F32 f32, I64 i64, I32 i32, I16 i16, I8 i8, U64 u64, U32 u32, U16 u16, U8 u8);

impl PyMatrix<'_> {
    pub fn view(&self) -> PyResult<Matrix<'_>> {
        let (shape, entry) = self.0.entries();
        let Some((rows, indices)) = &self.1 else {
            return Ok(Matrix::new(shape, move |column, out| {
                out.iter_mut().enumerate().for_each(|(row, out)| *out = entry([row, column]));
            }));
        };
        let value = move |place| entry([place, 0]);
        match indices {
            PyIndices::Short([starts, places]) => {
                Matrix::sparse(*rows, [starts.as_slice()?, places.as_slice()?], value)
            }
            PyIndices::Long([starts, places]) => {
                Matrix::sparse(*rows, [starts.as_slice()?, places.as_slice()?], value)
            }
        }
        .map_err(raise)
    }
}
