//! Mounts the files that a program from pip, pipx, uv, conda, pyenv or PyInstaller needs into its
//! sandbox, and nothing else from the home directory.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::Limits;
use crate::sandbox::{PyInstallerArchive, SandboxProgram, SandboxSpec, find_program};

/// Matches the interpreter path on line 1, or on line 2 if it was too long for a shebang.
static PYTHON_SHEBANG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\A#! ?(?:/bin/sh\n'''exec' ['"]?)?(/[^\n'"]*/(?:python|pypy)[\d.]*)[\s'"]"#)
        .expect("the pattern is valid")
});

/// Returns the sandbox spec for the Python script or binary `name`, or `None` if it is not found.
pub fn build_script_spec(name: &Path, limits: &Limits) -> Option<SandboxSpec> {
    let script = resolve_pyenv_shim(find_program(name)?)?;
    let Some(python) = read_interpreter_path(&script) else {
        return Some(build_binary_spec(script, limits));
    };
    let canonical_python = find_program(&python)?;
    let mut spec = super::build_spec(&canonical_python, limits);
    // Packages are beside the script after `pip install --user`, and beside Python in a virtualenv.
    let mut packages: Vec<PathBuf> = [&script, &python]
        .into_iter()
        .filter_map(|file| find_site_packages(file, &canonical_python))
        .collect();
    packages.dedup();
    let search_path = std::env::join_paths(&packages).ok()?.into_string().ok()?;
    spec.env.push(("PYTHONPATH".into(), search_path));
    spec.args.push(script.to_str()?.into());
    spec.read_only_paths = [packages, vec![get_lib_directory(&canonical_python)?, script]].concat();
    Some(spec)
}

fn build_binary_spec(executable: PathBuf, limits: &Limits) -> SandboxSpec {
    let mut spec = super::build_spec(&executable, limits);
    match PyInstallerArchive::open(&executable) {
        Some(archive) if archive.is_one_file() => {
            spec.program = SandboxProgram::OneFileTool(executable)
        }
        Some(archive) => spec.read_only_paths.extend(archive.get_contents_directory(&executable)),
        None => {}
    }
    spec
}

/// Resolves a pyenv shim to the installed script. The shim selects a version from files that are
/// not mounted in the sandbox.
fn resolve_pyenv_shim(path: PathBuf) -> Option<PathBuf> {
    let Some(shims_directory) = path.parent().filter(|directory| directory.ends_with("shims"))
    else {
        return Some(path);
    };
    let name = path.file_name()?;
    let versions = fs::read_dir(shims_directory.with_file_name("versions")).ok()?.flatten();
    let installed_scripts =
        versions.filter_map(|entry| find_program(entry.path().join("bin").join(name)));
    installed_scripts
        .max_by_key(|script| script.metadata().and_then(|metadata| metadata.modified()).ok())
}

fn read_interpreter_path(script: &Path) -> Option<PathBuf> {
    let mut leading_bytes = Vec::new();
    File::open(script).ok()?.take(4096).read_to_end(&mut leading_bytes).ok()?;
    Some(PYTHON_SHEBANG.captures(&String::from_utf8_lossy(&leading_bytes))?[1].into())
}

/// Returns the `lib` directory beside the `bin` directory that contains `file`.
fn get_lib_directory(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.with_file_name("lib"))
}

fn find_site_packages(file: &Path, canonical_python: &Path) -> Option<PathBuf> {
    let directory =
        get_lib_directory(file)?.join(canonical_python.file_name()?).join("site-packages");
    directory.is_dir().then_some(directory)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn build_script_spec_mounts_python_environment_of_each_installer() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let write_executable = |path: &str, text: &str| {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
            path
        };
        let python = write_executable("my python/bin/python3.12", "").display().to_string();
        for (prefix, shebang, requested_path) in [
            ("user", format!("#!{python} -E\n"), "user/bin/tool"),
            ("uv", format!("#!/bin/sh\n'''exec' '{python}' \"$0\"\n"), "uv/bin/tool"),
            ("pyenv/versions/3.12", format!("#!{python}\n"), "pyenv/shims/tool"),
        ] {
            write_executable(requested_path, "#!/bin/bash\n");
            let script = write_executable(&format!("{prefix}/bin/tool"), &shebang);
            let packages = root.join(prefix).join("lib/python3.12/site-packages");
            fs::create_dir_all(&packages).unwrap();
            let spec = build_script_spec(&root.join(requested_path), &Limits::default()).unwrap();
            assert_eq!(
                spec.read_only_paths,
                [packages, root.join("my python/lib"), script],
                "{requested_path}"
            );
        }
        let zipapp = write_executable("bin/tool", "#!/usr/bin/env python3\nPK");
        assert!(build_script_spec(&zipapp, &Limits::default()).unwrap().args.is_empty());
    }
}
