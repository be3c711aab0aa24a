fn main() {
    // The name has no number, since the interface only grows. A program can then be linked against the build's folder.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtasuki.so");
    // Threads may outlast a stop, so `dlclose` must not take their code away.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
