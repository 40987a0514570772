//! Prints the script that decides in Redis, for `scripts/lint`.

fn main() {
    print!("{}", weir::backend::redis::script_text());
}
