/** As a remote's `pushurl`, this makes a command's push fail, and leaves Qi's own delivery to the remote's `url`. */
export const ONLY_QI_PUSHES = "/dev/null/only-qi-pushes";
