// Command tq-wheel packs a tq binary as a Python wheel, for make dist.
//
//	tq-wheel BINARY VERSION OS/ARCH FOLDER
package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The binary is static, so it suits any C library.
var platforms = map[string]string{
	"linux/amd64":   "manylinux2014_x86_64.musllinux_1_1_x86_64",
	"linux/arm64":   "manylinux2014_aarch64.musllinux_1_1_aarch64",
	"darwin/amd64":  "macosx_12_0_x86_64",
	"darwin/arm64":  "macosx_12_0_arm64",
	"windows/amd64": "win_amd64",
	"windows/arm64": "win_arm64",
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tq-wheel:", err)
		os.Exit(1)
	}
}

// pythonVersion spells 1.2.3-rc.1 as 1.2.3rc1. Any other suffix becomes the label of a development release.
func pythonVersion(version string) string {
	release, suffix, _ := strings.Cut(version, "-")
	if suffix == "" || regexp.MustCompile(`^rc\.?\d+$`).MatchString(suffix) {
		return release + strings.ReplaceAll(suffix, ".", "")
	}
	return release + ".dev0+" + strings.ToLower(suffix)
}

func run(args []string) error {
	if len(args) != 4 || platforms[args[2]] == "" {
		return errors.New("give a binary, its version, a target such as linux/amd64, and a folder")
	}
	binary, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	version, platform := pythonVersion(args[1]), platforms[args[2]]
	name, tags := "tq-"+version, ""
	for tag := range strings.SplitSeq(platform, ".") {
		tags += "Tag: py3-none-" + tag + "\n"
	}
	files := [][2]string{
		{name + ".data/scripts/tq" + filepath.Ext(args[0]), string(binary)},
		{name + ".dist-info/METADATA", "Metadata-Version: 2.1\nName: tq\nVersion: " + version + "\nSummary: A build and test executor\n"},
		{name + ".dist-info/WHEEL", "Wheel-Version: 1.0\nGenerator: tq-wheel\nRoot-Is-Purelib: false\n" + tags},
	}
	record := ""
	for _, file := range files {
		sum := sha256.Sum256([]byte(file[1]))
		record += fmt.Sprintf("%s,sha256=%s,%d\n", file[0], base64.RawURLEncoding.EncodeToString(sum[:]), len(file[1]))
	}
	files = append(files, [2]string{name + ".dist-info/RECORD", record + name + ".dist-info/RECORD,,\n"})
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, file := range files {
		header := &zip.FileHeader{Name: file[0], Method: zip.Deflate}
		header.SetMode(0o755)
		w, err := archive.CreateHeader(header)
		if err == nil {
			_, err = w.Write([]byte(file[1]))
		}
		if err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(args[3], name+"-py3-none-"+platform+".whl"), data.Bytes(), 0o666)
}
