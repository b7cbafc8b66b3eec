# What the tests of the profile's web page share.
paged=$PROGRAMS/paged

# page_holds CHECK FILE
page_holds() { exits 0 python3 "$SOURCE/tests/launcher/page.py" "$@"; }

# Writes names.html, for a job whose names are HTML, and not UTF-8.
write_names() {
    cp "$paged" $'<b>\xff'
    exits 0 mpiexec --report=names.html -n 2 $'./<b>\xff' stencil $'</script><!--<img id=evil>"\'&amp;\\ \xc3\xa9\n\xff@DATA@'
}
