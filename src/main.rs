fn main() -> std::process::ExitCode {
    tasuki::main()
}
