//! The frame around a file's contents, and the reading and writing of files.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use ciborium::Value;

use crate::limits::{FILE_BYTES, gibibytes};
use crate::{Error, Result};

/// The first byte is not text, so no text file is mistaken for one of these.
const MAGIC: &[u8; 8] = b"\x89robbins";
const VERSION: u32 = 1;

/// Passes bytes on, and keeps their CRC-32.
struct Summing<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The magic bytes, the version, `contents` as CBOR, and the CRC-32 of all those.
fn seal_into(contents: &Value, out: impl Write) -> io::Result<()> {
    let mut out = Summing(out, crc32fast::Hasher::new());
    out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    ciborium::into_writer(contents, &mut out).map_err(|fault| match fault {
        ciborium::ser::Error::Io(error) => error,
        ciborium::ser::Error::Value(text) => io::Error::other(text),
    })?;
    out.0.write_all(&out.1.finalize().to_le_bytes())?;
    out.0.flush()
}

pub(super) fn seal(contents: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    seal_into(contents, &mut bytes).expect("a vector takes any bytes");
    bytes
}

pub(super) fn unseal(bytes: &[u8]) -> Result<Value> {
    let refuse = |reason: &str| Error::Input(format!("the file {reason}"));
    let damaged = || refuse("is truncated or damaged");
    if !bytes.starts_with(MAGIC) {
        return Err(if MAGIC.starts_with(bytes) {
            damaged()
        } else {
            refuse("was not saved by robbins")
        });
    }
    let (version, rest) = bytes[MAGIC.len()..].split_first_chunk().ok_or_else(damaged)?;
    let (mut contents, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        return Err(refuse(&format!(
            "has format {version}, which is newer than this release's {VERSION}: upgrade robbins"
        )));
    }
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]).to_le_bytes() != *checksum {
        return Err(damaged());
    }
    ciborium::from_reader(&mut contents).ok().filter(|_| contents.is_empty()).ok_or_else(damaged)
}

/// Does `work` on `path`, unless that is a device or a pipe: reading one may never end, and
/// renaming a file over one would destroy it.
fn on_file<T>(path: &Path, work: impl FnOnce() -> io::Result<T>) -> Result<T> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
        return Err(Error::Input(format!("{path:?} is not a regular file")));
    }
    work().map_err(|error| Error::Io {
        path: path.into(),
        code: error.raw_os_error(),
        message: error.to_string(),
    })
}

/// The bytes of a saved file, or just the first few of any other.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    check_length(fs::metadata(path).map_or(0, |found| found.len()))?;
    on_file(path, || {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        Read::take(&file, MAGIC.len() as u64).read_to_end(&mut bytes)?;
        if bytes == MAGIC {
            file.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    })
}

fn check_length(bytes: u64) -> Result<()> {
    if bytes <= FILE_BYTES {
        return Ok(());
    }
    let [size, limit] = [bytes, FILE_BYTES].map(|bytes| gibibytes(bytes as f64));
    Err(Error::Input(format!("the file takes {size:.1} GiB, over the limit of {limit}")))
}

/// Writes `contents` beside `path` and renames them over it, so that it is never partly written. A
/// symbolic link is followed, and a file that is replaced keeps its permissions.
pub(super) fn write(path: &Path, contents: &Value) -> Result<()> {
    let (draft, target, length) = on_file(path, || {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        let draft = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
        let file = draft.as_file();
        if let Ok(old) = fs::metadata(&target) {
            file.set_permissions(old.permissions())?;
        }
        seal_into(contents, BufWriter::new(file))?;
        file.sync_all()?;
        let length = file.metadata()?.len();
        Ok((draft, target, length))
    })?;
    check_length(length)?;
    on_file(path, || draft.persist(&target).map(drop).map_err(|failure| failure.error))
}
