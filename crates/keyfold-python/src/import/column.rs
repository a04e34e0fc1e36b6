//! One column of a batch of Arrow's C interface, imported without a look at the others.

#![expect(unsafe_code, reason = "arrow-rs has no way to import part of an array")]

use std::ffi::c_void;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, from_ffi_and_data_type};
use keyfold::arrow::array::{ArrayRef, NullArray, make_array};
use keyfold::arrow::datatypes::DataType;
use keyfold::arrow::error::ArrowError;

/// `struct ArrowArray`, whose fields arrow-rs keeps private.
#[derive(Clone, Copy)]
#[repr(C)]
struct CArray {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const u8,
    children: *const c_void,
    dictionary: *const c_void,
    release: Option<unsafe extern "C" fn(*mut CArray)>,
    private_data: *mut c_void,
}

/// What a column's own `CArray` keeps alive.
struct Borrowed {
    _batch: Arc<FFI_ArrowArray>,
    buffers: Vec<*const u8>,
}

unsafe extern "C" fn release(column: *mut CArray) {
    // SAFETY: this is called once, on a struct that `import` made or on a move of it.
    unsafe {
        drop(Box::from_raw((*column).private_data.cast::<Borrowed>()));
        (*column).release = None;
    }
}

/// The rows of a struct array's child that the struct covers.
///
/// # Safety
/// `batch` must be a valid struct array, whose child at `place` is laid out as `data_type` is.
pub unsafe fn import(
    batch: &Arc<FFI_ArrowArray>,
    place: usize,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    // Polars gives this type a buffer, which arrow-rs refuses.
    if data_type.is_null() {
        return Ok(Arc::new(NullArray::new(batch.len())));
    }
    let child = batch.child(place);
    // SAFETY: both are the interface's struct, and the copy gets a release of its own below.
    let mut column = unsafe { std::ptr::from_ref(child).cast::<CArray>().read() };
    if child.len() != batch.len() {
        column.null_count = -1;
    }
    column.offset += batch.offset() as i64;
    column.length = batch.len() as i64;
    let mut buffers: Vec<_> = (0..child.num_buffers()).map(|number| child.buffer(number)).collect();
    // To align views arrow-rs copies them from the start of their buffer, so that is moved up.
    if let (DataType::Utf8View | DataType::BinaryView, [validity, views, ..]) =
        (data_type, &mut buffers[..])
    {
        let bytes = column.offset as usize / 8;
        *validity = if validity.is_null() { *validity } else { validity.wrapping_add(bytes) };
        *views = views.wrapping_add(8 * bytes * size_of::<u128>());
        column.offset %= 8;
    }
    let borrowed = Box::new(Borrowed { _batch: batch.clone(), buffers });
    column.buffers = borrowed.buffers.as_ptr();
    column.private_data = Box::into_raw(borrowed).cast();
    column.release = Some(release);
    // SAFETY: it describes rows of the child, which lives as long as it does, and is moved here.
    unsafe {
        from_ffi_and_data_type(
            FFI_ArrowArray::from_raw((&raw mut column).cast()),
            data_type.clone(),
        )
    }
    .map(make_array)
}
