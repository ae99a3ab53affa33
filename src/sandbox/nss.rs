//! The worker that imports CA certificates into an NSS database, which is where Chromium looks for
//! them. It calls the system's `libnss3`, a dependency of Chromium, as `certutil -A -t C,,` does.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::{fs, ptr};

use libloading::Library;

/// The worker's exit code when `libnss3` cannot be loaded or cannot create a database.
pub const NSS_UNAVAILABLE: i32 = 3;

/// `CERTDB_VALID_CA | CERTDB_TRUSTED_CA` in `certdb.h`.
const TRUSTED_CA_FLAGS: c_uint = 1 << 3 | 1 << 4;
const SEC_SUCCESS: c_int = 0;

type NssHandle = *mut c_void;

/// `SECItem` in `seccomon.h`.
#[repr(C)]
struct SecItem {
    item_type: c_int,
    data: *mut u8,
    length: c_uint,
}

/// `CERTCertTrust` in `certt.h`.
#[repr(C)]
struct CertTrust {
    ssl_flags: c_uint,
    email_flags: c_uint,
    object_signing_flags: c_uint,
}

type InitReadWrite = unsafe extern "C" fn(*const c_char) -> c_int;
type GetHandle = unsafe extern "C" fn() -> NssHandle;
type InitPin = unsafe extern "C" fn(NssHandle, *const c_char, *const c_char) -> c_int;
type NewCertificate =
    unsafe extern "C" fn(NssHandle, *mut SecItem, *mut c_char, c_int, c_int) -> NssHandle;
type ImportCertificate =
    unsafe extern "C" fn(NssHandle, NssHandle, libc::c_ulong, *const c_char, c_int) -> c_int;
type ChangeTrust = unsafe extern "C" fn(NssHandle, NssHandle, *mut CertTrust) -> c_int;

/// Creates the database in the working directory from the DER files in `file_names`. Returns 0, 1 if
/// a certificate was rejected (the others are still imported), or [`NSS_UNAVAILABLE`].
pub(super) fn main(file_names: &[String]) -> i32 {
    import_certificates(file_names).map_or(NSS_UNAVAILABLE, |is_complete| i32::from(!is_complete))
}

/// NSS commits each change at once and the process exits afterwards, so nothing is freed.
fn import_certificates(file_names: &[String]) -> Option<bool> {
    // SAFETY: libnss3's initialisers have no preconditions. Each type above is the function's
    // prototype in NSS's stable ABI, and `library` is leaked, so the pointers stay valid.
    let (init, get_slot, init_pin, get_database, parse, import, change_trust) = unsafe {
        let library = Box::leak(Box::new(Library::new("libnss3.so").ok()?));
        (
            *library.get::<InitReadWrite>(c"NSS_InitReadWrite").ok()?,
            *library.get::<GetHandle>(c"PK11_GetInternalKeySlot").ok()?,
            *library.get::<InitPin>(c"PK11_InitPin").ok()?,
            *library.get::<GetHandle>(c"CERT_GetDefaultCertDB").ok()?,
            *library.get::<NewCertificate>(c"CERT_NewTempCertificate").ok()?,
            *library.get::<ImportCertificate>(c"PK11_ImportCert").ok()?,
            *library.get::<ChangeTrust>(c"CERT_ChangeCertTrust").ok()?,
        )
    };
    // SAFETY: the strings are NUL-terminated, NSS is initialised before any other call, and `slot`
    // is checked before use.
    let (slot, database) = unsafe {
        (init(c"sql:.".as_ptr()) == SEC_SUCCESS).then_some(())?;
        let slot = get_slot();
        (!slot.is_null() && init_pin(slot, ptr::null(), c"".as_ptr()) == SEC_SUCCESS)
            .then(|| (slot, get_database()))?
    };
    let mut is_complete = true;
    for file_name in file_names {
        let (mut der, nickname) = (fs::read(file_name).ok()?, CString::new(&**file_name).ok()?);
        let mut item =
            SecItem { item_type: 0, length: der.len().try_into().ok()?, data: der.as_mut_ptr() };
        let mut trust =
            CertTrust { ssl_flags: TRUSTED_CA_FLAGS, email_flags: 0, object_signing_flags: 0 };
        // SAFETY: `item` describes `der`, which NSS copies (the last argument of `parse`). All
        // pointers outlive the calls, and `certificate` is checked before use.
        is_complete &= unsafe {
            let certificate = parse(database, &raw mut item, ptr::null_mut(), 0, 1);
            !certificate.is_null()
                && import(slot, certificate, 0, nickname.as_ptr(), 0) == SEC_SUCCESS
                && change_trust(database, certificate, &raw mut trust) == SEC_SUCCESS
        };
    }
    Some(is_complete)
}
