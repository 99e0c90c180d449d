//! The `runjoin` binary.

fn main() -> std::process::ExitCode {
    runjoin_cli::run(std::env::args_os()).into()
}
