# Turns the cpp and cuda blocks of Markdown pages into source files in the folder `out`. A block with a main becomes a
# file of its own. The others share one file per language, each in its own namespace. See docs/contributing.md.

function finish(    file) {
  count++
  if (code ~ /int main *\(/) {
    file = out "/program_" count "." extension
    printf "%s%s", place, whole > file
    close(file)
    return
  }
  file = out "/fragments." extension
  if (!started[file]++) printf "#include <cuMPI_runtime.h>\n#include <cumpi/cumpi.hpp>\n" > file
  printf "%snamespace sample_%d {\n", includes, count > file
  if (note ~ /file scope/) {
    printf "%s%s}\n", place, code > file
    return
  }
  if (!sub(/^ *<!-- *given: */, "", note) || !sub(/ *--> *$/, "", note)) note = ""
  printf "%svoid run(%s) {\n%s%s}}\n", place, note, place, code > file
}

{ sub(/\r$/, "") }

inside && /^ *```/ { inside = 0; finish(); previous = ""; next }

inside {
  whole = whole $0 "\n"
  if (/^ *#include/) { includes = includes $0 "\n"; code = code "\n" } else code = code $0 "\n"
  next
}

/^ *```(cpp|c\+\+|cuda|cu) *$/ {
  inside = 1
  extension = /```cu/ ? "cu" : "cpp"
  note = previous
  place = "#line " (FNR + 1) " \"" FILENAME "\"\n"
  whole = code = includes = ""
  next
}

/[^ ]/ { previous = $0 }

END { print count + 0 " samples" }
