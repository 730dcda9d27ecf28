Signature: 8a477f597d28d172789f06886806bc55
# tq's store. It can be deleted at any time.
